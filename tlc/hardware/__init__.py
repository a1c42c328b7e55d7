"""The netlist, its lowering, passes and back ends, and the FPGA families."""
