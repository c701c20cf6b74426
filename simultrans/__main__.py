from simultrans.cli.main import main

main()
