"""Words that cannot name a module, in lower case."""

import sys

# IEEE 1800-2017, which covers Verilog-2005, and the words that Icarus and Verilator add.
_VERILOG = """
accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before begin bind bins
binsof bit bool break buf bufif0 bufif1 byte case casex casez cell chandle checker class clocking cmos config const
constraint context continue cover covergroup coverpoint cross deassign default defparam design disable dist do edge
else end endcase endchecker endclass endclocking endconfig endfunction endgenerate endgroup endinterface endmodule
endpackage endprimitive endprogram endproperty endsequence endspecify endtable endtask enum event eventually expect
export extends extern final first_match for force foreach forever fork forkjoin function generate genvar global
highz0 highz1 if iff ifnone ignore_bins illegal_bins implements implies import incdir include initial inout input
inside instance int integer interconnect interface intersect join join_any join_none large let liblist library local
localparam logic longint macromodule mailbox matches medium modport module nand negedge nettype new nexttime nmos
nor noshowcancelled not notif0 notif1 null or output package packed parameter pmos posedge primitive priority
process program property protected pull0 pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand
randc randcase randsequence rcmos real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran
rtranif0 rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared semaphore sequence shortint
shortreal showcancelled signed small soft solve specify specparam static std string strong strong0 strong1 struct
super supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout time timeprecision timeunit
tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union unique unique0 unsigned until until_with
untyped use uwire var vectored virtual void wait wait_order wand weak weak0 weak1 while wildcard wire with within
wone wor wreal xnor xor
"""
# IEEE 1076-2008, less the words above: one name serves a design in every language.
_VHDL = """
abs access after all architecture array assume_guarantee attribute block body buffer bus component configuration
constant disconnect downto elsif entity exit fairness file generic group guarded ieee impure in inertial is label
linkage literal loop map mod next of on open others out port postponed procedure range record register reject rem
report restrict_guarantee rol ror select severity shared signal sla sll sra srl subtype then to transport unaffected
units variable vmode vprop vunit when work
"""
# What the emitted files import or declare themselves.
_EMITTED = """
amaranth cat mux super unused wiring
gray keep resize rising_edge rtl shift_left std_logic std_logic_vector to_01 to_integer
beat_q earlier_q side_q user_q
"""

# TOP.py would shadow these modules, which Python, Amaranth or tlc imports, and its class would shadow ResetSignal.
_PYTHON_NAMES = "jinja2 jschon markupsafe numpy resetinserter resetsignal rfc3986 sitecustomize tlc usercustomize vcd"
# TOP.h would shadow these headers of ISO C and of its usual libraries, if the build directory is on the include path.
_C_HEADERS = """
alloca complex ctype endian errno features fenv float inttypes iso646 limits locale math setjmp stdalign stdarg
stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn strings tgmath threads uchar unistd wchar
wctype
"""
# An entity's name would hide these declarations from its architecture.
_VHDL_NAMES = "boolean syn_keep true"

VERILOG_KEYWORDS = frozenset(_VERILOG.split())
RESERVED_WORDS = VERILOG_KEYWORDS.union(_VHDL.split(), _EMITTED.split())
TARGET_RESERVED_WORDS = {
    "amaranth": {name.lower() for name in sys.stdlib_module_names}.union(_PYTHON_NAMES.split()),
    "c": set(_C_HEADERS.split()),
    "vhdl": set(_VHDL_NAMES.split()),
}
