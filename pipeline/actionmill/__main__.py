from actionmill.cli import app

app(prog_name="actionmill")
