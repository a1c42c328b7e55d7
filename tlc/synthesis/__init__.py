"""Area and clock rate of a build, from Yosys and nextpnr."""
