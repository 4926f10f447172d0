from subwatch.cli import main

main(prog_name="subwatch")
