from hotlstore_cli.main import main

main()
