"""What a user would write in place of `auto`: `python transformers_script.py VIDEO...`.

It runs the same two checkpoints on as many tokens, in the fastest precision of this CPU.
"""

import sys

import av
import numpy as np
import torch
import transformers

VJEPA2 = "facebook/vjepa2-vitl-fpc16-256-ssv2", "4aa02df83918538fc21cfaf576382fa20e489a80"
XCLIP = "microsoft/xclip-base-patch32", "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963"
SIDE = 128


def pixels_of(frames, count: int, side: int, dtype: torch.dtype) -> torch.Tensor:
    chosen = (frames[n] for n in np.linspace(0, len(frames) - 1, count).astype(int))
    rgb = np.stack([each.to_ndarray(format="rgb24", width=side, height=side) for each in chosen])
    mean, std = torch.tensor([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)]) * 255
    return ((torch.from_numpy(rgb) - mean) / std).permute(0, 3, 1, 2).to(dtype)


@torch.inference_mode()
def main(videos: list[str]) -> None:
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    options = {"dtype": dtype, "local_files_only": True}
    vjepa2 = transformers.VJEPA2ForVideoClassification.from_pretrained(
        VJEPA2[0], revision=VJEPA2[1], crop_size=SIDE, **options
    )
    xclip = transformers.XCLIPModel.from_pretrained(
        XCLIP[0], revision=XCLIP[1], **options
    ).vision_model
    head = torch.nn.Linear(1024 + 768, 10, dtype=dtype)
    for video in videos:
        with av.open(video) as file:
            frames = list(file.decode(video=0))
        tokens = vjepa2.vjepa2(pixels_of(frames, 16, SIDE, dtype)[None], skip_predictor=True)
        motion = vjepa2.pooler(tokens.last_hidden_state)[0]
        appearance = xclip(pixels_of(frames, 8, 224, dtype)).pooler_output.mean(0)
        print(video, int(head(torch.cat([motion, appearance])).argmax()))


if __name__ == "__main__":
    main(sys.argv[1:])
