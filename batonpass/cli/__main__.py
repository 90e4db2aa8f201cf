from batonpass.cli import main

main(prog_name="batonpass")
