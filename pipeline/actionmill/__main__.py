from actionmill.cli.app import app

app(prog_name="actionmill")
