include: "common.smk"
include: "data.smk"
include: "models.smk"
include: "pages.smk"
