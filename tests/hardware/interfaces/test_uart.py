"""The UART wrapper, against a host whose bit period is independent of the clock, and the frame codec."""

from pathlib import Path
from random import Random

import pytest

from tests.helpers.hardware import read_manifest, run_testbench
from tests.helpers.interfaces import compile_wrapper, compute_class, make_three_byte_model, replace_in_file, run_cocotb
from tests.helpers.models import save_document
from tlc.hardware.interfaces.uart_frames import FLUSH, FrameDecoder, UartFrame, encode_frame

IDENTIFY, CLASSIFY, REPLY = 1, 2, 0x40
CYCLES_PER_BIT = 8


def compile_uart(directory, target="verilog", **options):
    return compile_wrapper(directory, "uart", target, clock_mhz=CYCLES_PER_BIT, **options)


def generate_exchanges(build, count):
    """Pairs of an encoded request for a random row and its expected reply."""
    uart, random = read_manifest(build)["uart"], Random(0)
    for sequence in random.sample(range(1 << 14), count):
        row = random.randbytes(3)
        request = UartFrame(CLASSIFY, sequence, int.from_bytes(row, "little"), uart["request_length"])
        yield encode_frame(request), UartFrame(CLASSIFY | REPLY, sequence, compute_class(row), uart["reply_length"])


def list_line_errors(frame):
    """Every version of `frame` with one byte lost, one byte doubled or one bit inverted."""
    return [
        frame[:index] + bytes(replacement) + frame[index + 1 :]
        for index, byte in enumerate(frame)
        for replacement in ([], [byte, byte], *([byte ^ 1 << bit] for bit in range(8)))
    ]


def add_start_and_stop_bits(data):
    return [byte << 1 | 1 << 9 for byte in data]


def exchange_bursts(build, bursts, host_speed=1.0):
    """Returns the reply frames. A burst is bytes, or a list of 10-bit words."""
    bursts = [add_start_and_stop_bits(burst) if isinstance(burst, bytes) else burst for burst in bursts]
    data = run_cocotb(build, "exchange_serial_bytes", bursts=bursts, cycles_per_bit=CYCLES_PER_BIT / host_speed)
    frames = (decoder := FrameDecoder()).decode_frames(bytes(data))
    assert (decoder.error_count, sum(frame.length for frame in frames)) == (0, len(data))
    return frames


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "latency", "host_speed"), [("verilog", 3, 1.035), ("verilog", 120, 1.035), ("vhdl", 3, 0.965)]
)
def test_back_to_back_requests_are_all_answered(target, latency, host_speed, tmp_path):
    build = compile_uart(tmp_path, target, pipeline=latency)
    requests, replies = zip(*generate_exchanges(build, 20), strict=True)
    assert exchange_bursts(build, [b"".join(requests)], host_speed) == list(replies)


@pytest.mark.slow
def test_identify_returns_model_hash_after_partial_frame(tmp_path):
    build = compile_uart(tmp_path)
    manifest, request = read_manifest(build), encode_frame(UartFrame(IDENTIFY, 77, 0, 6))
    identity = int(manifest["build_id"] + manifest["model_sha256"], 16)
    assert exchange_bursts(build, [b"\x02\x05" + FLUSH + request]) == [UartFrame(IDENTIFY | REPLY, 77, identity, 48)]


@pytest.mark.slow
def test_link_recovers_from_every_single_byte_error(tmp_path):
    build = compile_uart(tmp_path)
    (request, reply), (next_request, next_reply) = generate_exchanges(build, 2)
    data, expected = b"", []
    for damaged in list_line_errors(request):
        data += damaged + next_request
        expected += [reply] * damaged.startswith(request)  # a doubled last byte follows an intact frame
        expected += [next_reply] * (damaged[-1] >> 7)  # a frame without its end flag also invalidates the next
    assert exchange_bursts(build, [data + request]) == [*expected, reply]


@pytest.mark.slow
def test_invalid_requests_get_no_reply(tmp_path):
    build = compile_uart(tmp_path)
    (request, reply), (other_request, _) = generate_exchanges(build, 2)
    missing_stop_bit = add_start_and_stop_bits(request)
    missing_stop_bit[-1] &= 0x1FF
    # The first length is the valid one modulo the range of the byte counter.
    frames = [(CLASSIFY, len(request) + 16), (CLASSIFY, len(request) - 1), (IDENTIFY, 7), (3, len(request))]
    invalid_frames = b"".join(encode_frame(UartFrame(command, 0, 0, length)) for command, length in frames)
    line_break, identify = [0] * 5, encode_frame(UartFrame(IDENTIFY, 9, 0, 6))
    bursts = [invalid_frames + encode_frame(reply), missing_stop_bit, line_break, FLUSH + identify + other_request]
    first, second = exchange_bursts(build, [*bursts, request])
    assert (first.sequence, second) == (9, reply)  # other_request arrived while a reply was being sent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"), [(" & (rx_crc_q == 21'd0)", ""), ("header_q[20:7]", "header_q[19:6]"), ("[23:0])", "[24:1])")]
)
def test_mutated_wrapper_fails_testbench_and_sim(cli, old, new):
    replace_in_file(compile_uart(Path()) / "model.v", old, new)
    assert "FAIL" in run_testbench(Path("build")).stdout
    assert "tx_o is" in cli("sim", "build", "--simulator", "icarus", status=1).err


def test_decoder_returns_no_wrong_frame_for_any_single_byte_error():
    random = Random(0)
    for _ in range(20):
        first, second, third = (UartFrame(0x42, index, random.getrandbits(28), 10) for index in range(3))
        for damaged in list_line_errors(encode_frame(first)):
            decoder, data = FrameDecoder(), damaged + encode_frame(second) + encode_frame(third)
            frames = [frame for byte in data for frame in decoder.decode_frames(bytes([byte]))]
            assert frames in ([first, second, third], [second, third], [third])
            assert decoder.error_count


def test_frame_crc_is_the_documented_polynomial():
    frame = encode_frame(UartFrame(CLASSIFY, 300, 0xABCDEF, 10))
    assert frame[:7] == bytes([2, 44, 2, 0x6F, 0x1B, 0x2F, 0x05])
    bits = "".join(f"{byte & 0x7F:07b}"[::-1] for byte in frame)
    remainder = int(bits, 2) ^ 0x1FFFFF << len(bits) - 21
    while remainder.bit_length() > 21:
        remainder ^= 0x302899 << remainder.bit_length() - 22
    assert remainder == 0
    assert [byte >> 7 for byte in frame] == [0] * 9 + [1]


def test_encoder_rejects_oversized_payload():
    with pytest.raises(ValueError, match="does not fit"):
        encode_frame(UartFrame(CLASSIFY, 0, 128, 7))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--clock 12 --baud 3000000", "--baud must be from 12 to 1500000"),
        ("--clock 12 --baud 1400000", "the nearest rate is 1333333, an error of 4.8%"),
        ("--baud 0", "--baud"),
    ],
)
def test_unreachable_baud_rate_is_refused(cli, options, message):
    model = save_document(make_three_byte_model())
    assert message in cli("compile", model, "--interface", "uart", *options.split(), status=2).err
    assert not Path("build").exists()
