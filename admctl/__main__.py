from admctl.cli.main import main

main()
