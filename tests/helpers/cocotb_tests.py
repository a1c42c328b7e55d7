"""Bus masters that run inside a simulator under cocotb. Each reads a job, and writes what the design returned."""

import json
import logging
import os
from pathlib import Path
from random import Random

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, FallingEdge, Timer, with_timeout
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource

CLOCK_PERIOD = 100  # simulator steps
TIMEOUT = 50_000 * CLOCK_PERIOD


def generate_stalls(seed):
    """Yields True for a stalled cycle. Stalls are mostly short, and sometimes long."""
    random = Random(seed)
    while True:
        yield from [False] * random.randint(1, 12) + [True] * random.choice([1, 1, 1, 2, 9])


async def start_job(dut):
    """Starts the clock, resets the design and returns the job."""
    job = json.loads(Path(os.environ["JOB_FILE"]).read_text())
    reset, active_level = (dut.aresetn, 0) if job.get("active_low_reset") else (dut.rst_i, 1)
    Clock(dut.clk_i, CLOCK_PERIOD, "step").start()
    reset.value = active_level
    await ClockCycles(dut.clk_i, 2)
    reset.value = 1 - active_level
    return job


def write_result(result):
    Path(os.environ["RESULT_FILE"]).write_text(json.dumps(result))


@cocotb.test()
async def exchange_stream_packets(dut):
    dut.s_axis_tvalid.value = 0
    job = await start_job(dut)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk_i)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk_i)
    for endpoint, seed in ((source, 1), (sink, 2)):
        endpoint.log.setLevel(logging.WARNING)
        if job["stalls"]:
            endpoint.set_pause_generator(generate_stalls(seed))
    await ClockCycles(dut.clk_i, 2)

    start_time, packets = get_sim_time("step"), []
    for packet in job["packets"]:
        source.send_nowait(AxiStreamFrame(bytes(packet["data"]), tuser=packet["user"]))
    for _ in range(job["expected_count"]):
        frame = await with_timeout(sink.recv(compact=False), TIMEOUT, "step")
        packets.append({"data": list(frame.tdata), "user": frame.tuser})
    cycle_count = (get_sim_time("step") - start_time) // CLOCK_PERIOD
    await ClockCycles(dut.clk_i, 100)
    assert sink.empty()
    assert sink.idle()
    write_result({"packets": packets, "cycle_count": cycle_count})


@cocotb.test()
async def access_registers(dut):
    """The accesses in a group are concurrent. A write is [address, bytes], and a read is [address, byte count]."""
    dut.s_axi_awvalid.value = dut.s_axi_wvalid.value = dut.s_axi_arvalid.value = 0
    job = await start_job(dut)
    master = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.clk_i)
    writer, reader = master.write_if, master.read_if
    channels = (writer.aw_channel, writer.w_channel, writer.b_channel, reader.ar_channel, reader.r_channel)
    for seed, channel in enumerate(channels):
        channel.set_pause_generator(generate_stalls(seed))
    for interface in (writer, reader):
        interface.log.setLevel(logging.WARNING)

    async def access(address, argument):
        if isinstance(argument, int):
            response = await master.read(address, argument)
            return [int(response.resp), int.from_bytes(response.data, "little")]
        return [int((await master.write(address, bytes(argument))).resp), None]

    responses = []
    for group in job["groups"]:
        tasks = [cocotb.start_soon(access(*arguments)) for arguments in group]
        responses.append([await with_timeout(task, TIMEOUT, "step") for task in tasks])
    write_result(responses)


@cocotb.test()
async def exchange_serial_bytes(dut):
    """The host's bit period is unrelated to the clock. Each burst is sent without a gap, and followed by idle time."""
    dut.rx_i.value = 1
    job = await start_job(dut)
    bit_period, received = round(job["cycles_per_bit"] * CLOCK_PERIOD), []

    async def receive_bytes():
        while True:
            await FallingEdge(dut.tx_o)
            await Timer(bit_period // 2, "step")
            bits = []
            for _ in range(9):
                await Timer(bit_period, "step")
                bits.append(int(dut.tx_o.value))
            assert bits.pop() == 1, "stop bit"
            received.append(sum(bit << index for index, bit in enumerate(bits)))

    cocotb.start_soon(receive_bytes())
    await Timer(bit_period + 37, "step")
    for burst in job["bursts"]:
        for word in burst:  # 10 bits, with the start and stop bits
            for index in range(10):
                dut.rx_i.value = word >> index & 1
                await Timer(bit_period, "step")
        dut.rx_i.value = 1
        await Timer(600 * bit_period, "step")
    write_result(received)
