"""Bitstreams for FPGA boards, the serial driver that queries a board, and an emulator that stands in for one."""
