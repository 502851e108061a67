from servotwin.cli import main

main()
