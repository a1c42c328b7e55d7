"""Runs the files of a build on bus words in real tools, apart from `tlc sim`."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

from amaranth.sim import Simulator

STRICT_C_FLAGS = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror")


def read_manifest(build):
    return json.loads((build / "manifest.json").read_text(encoding="utf-8"))


def count_input_bits(manifest):
    return max([1, *(field["lsb"] + field["bits"] + ("empty_bit" in field) for field in manifest["inputs"])])


def run_tool(*arguments, cwd):
    process = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout + process.stderr


def make_user_environment():
    """As with tlc's virtual environment active."""
    return os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}


def assert_lint_passes(build):
    assert "%Warning" not in run_tool("verilator", "--lint-only", "-Wall", *read_manifest(build)["sources"], cwd=build)


def run_testbench(build):
    """Runs the generated testbench with the command in the build's datasheet."""
    manifest = read_manifest(build)
    if manifest["target"] == "verilog":
        assert not run_tool(
            "iverilog", "-Wall", "-t", "null", f"{manifest['top']}_tb.v", *manifest["sources"], cwd=build
        )
    command = re.search(r"^    (\S.*)$", (build / f"{manifest['top']}.md").read_text(), re.MULTILINE)[1]
    return subprocess.run(command, shell=True, cwd=build, capture_output=True, text=True, env=make_user_environment())


def run_verilog(build, words, port="class_o"):
    manifest = read_manifest(build)
    latency, width = manifest["latency"], count_input_bits(manifest)
    clocked = ".clk_i(clk), .rst_i(1'b0), .valid_i(1'b1)," if latency else ""
    steps = "\n".join(f"step({width}'h{word:x});" for word in words + [0] * latency)
    (build / "drive.v").write_text(f"""
        module drive;
          reg clk = 0;
          reg [{width - 1}:0] x;
          {manifest["top"]} dut({clocked} .x_i(x));
          task step(input [{width - 1}:0] word);
            begin x = word; #1 $display("%0d", dut.{port}); clk = 1; #1 clk = 0; end
          endtask
          initial begin #1; {steps} end
        endmodule
    """)
    run_tool("iverilog", "-g2005", "-o", "drive.vvp", "drive.v", *manifest["sources"], cwd=build)
    return [int(line) for line in run_tool("vvp", "-n", "drive.vvp", cwd=build).split()[latency:]]


def run_amaranth(build, words):
    manifest = read_manifest(build)
    latency, classes = manifest["latency"], []
    component = runpy.run_path(build / manifest["sources"][0])[manifest["top"]]()

    async def drive(context):
        for word in words + [0] * latency:
            context.set(component.x_i, word)
            classes.append(context.get(component.class_o))
            if latency:
                await context.tick()

    simulator = Simulator(component)
    if latency:
        simulator.add_clock(1e-6)
    simulator.add_testbench(drive)
    simulator.run()
    return classes[latency:]


def run_vhdl(build, words):
    manifest = read_manifest(build)
    latency, width = manifest["latency"], count_input_bits(manifest)
    class_bits = next(port["bits"] for port in manifest["ports"] if port["name"] == "class_o")
    clocked = "clk_i => clk, rst_i => '0', valid_i => '1'," if latency else ""
    (build / "drive.txt").write_text("".join(f"{word:0{width}b}\n" for word in words + [0] * latency))
    (build / "drive.vhd").write_text(f"""
        library ieee; use ieee.std_logic_1164.all; use std.textio.all;
        entity drive is end;
        architecture test of drive is
          signal clk : std_logic := '0';
          signal x : std_logic_vector({width - 1} downto 0);
          signal class : std_logic_vector({class_bits - 1} downto 0);
        begin
          dut : entity work.{manifest["top"]} port map ({clocked} x_i => x, class_o => class);
          process
            file words : text open read_mode is "drive.txt";
            variable text_line : line;
            variable word : std_logic_vector(x'range);
          begin
            while not endfile(words) loop
              readline(words, text_line); read(text_line, word); x <= word;
              wait for 1 ns; write(output, to_string(class) & LF); clk <= '1';
              wait for 1 ns; clk <= '0';
            end loop;
            wait;
          end process;
        end;
    """)
    assert not run_tool("ghdl", "-a", "--std=08", *manifest["sources"], "drive.vhd", cwd=build)
    return [int(line, 2) for line in run_tool("ghdl", "--elab-run", "--std=08", "drive", cwd=build).split()[latency:]]


def run_c(build, words):
    manifest = read_manifest(build)
    size = -(-count_input_bits(manifest) // 8)
    (build / "drive.bin").write_bytes(b"".join(word.to_bytes(size, "little") for word in words))
    (build / "drive.c").write_text(f"""
        #include "{manifest["sources"][0]}"
        #include <stdio.h>
        int main(void) {{
          uint8_t x[{size}];
          FILE *words = fopen("drive.bin", "rb");
          while (fread(x, sizeof x, 1, words)) printf("%lu\\n", (unsigned long){manifest["top"]}_classify(x));
          return 0;
        }}
    """)
    run_tool("cc", *STRICT_C_FLAGS, "-o", "drive", "drive.c", cwd=build)
    return [int(line) for line in run_tool("./drive", cwd=build).split()]


def run_gates(build, words):
    netlist, classes = json.loads((build / "netlist.json").read_text()), []
    for word in words:
        values = {name: word >> position & 1 for position, name in enumerate(netlist["inputs"])}
        for gate in netlist["gates"]:
            assert gate["name"] not in values
            total = sum(weight * values[name] for weight, name in zip(gate["weights"], gate["inputs"], strict=True))
            values[gate["name"]] = int(total >= gate["threshold"])
        outputs = [values[name] for name in netlist["outputs"]]
        assert sum(outputs) == 1
        classes.append(outputs.index(1))
    return classes


RUNNERS = {"verilog": run_verilog, "amaranth": run_amaranth, "netlist": run_gates, "vhdl": run_vhdl, "c": run_c}
CLOCKED_TARGETS = ("verilog", "amaranth", "vhdl")


def run_words(build, words):
    """The class index for each bus word."""
    return RUNNERS[read_manifest(build)["target"]](build, list(words))
