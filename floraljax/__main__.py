from floraljax.cli import main

main(prog_name="floraljax")
