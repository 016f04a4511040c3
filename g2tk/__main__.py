from g2tk.cli.main import main

main()
