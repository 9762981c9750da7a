from onad_cli.commands.main import main

main()
