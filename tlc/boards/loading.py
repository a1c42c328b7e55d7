"""Sends a reloadable build's configuration image to a board."""

from tlc.boards.driver import BoardDriver
from tlc.hardware.interfaces.uart_frames import IDENTITY_FIELDS, UNLOADED_FLAG, unpack_fields
from tlc.support.errors import InputError, ToolError

BATCH_SIZE = 32  # chunks; the board ignores those after a lost one
MAX_ATTEMPTS_PER_CHUNK = 4  # batches, on average; more are needed only if the board keeps losing its position


def check_build_id(driver: BoardDriver) -> None:
    """Raise `InputError` unless the board runs the driver's build, with any model."""
    if unpack_fields(IDENTITY_FIELDS, driver.read_identity())["build_id"] != int(driver.build.manifest.build_id, 16):
        raise InputError(
            f"the board on {driver.link.port.name} runs another build; load the bitstream of {driver.build.path}"
        )


def load_image(driver: BoardDriver) -> None:
    """Raises `ToolError` unless the board then runs the build's model."""
    link, uart = driver.link, driver.uart
    requests, next_index = uart.create_load_requests(uart.core.image), 0
    for _ in range(MAX_ATTEMPTS_PER_CHUNK * len(requests)):
        # Chunk 0 goes alone, since a repeat of it restarts the load.
        batch = requests[next_index:][: BATCH_SIZE if next_index else 1]
        if (next_index := max(link.exchange_frames(batch, uart.entry.reply_length))) >= len(requests):
            break
    if (identity := driver.read_identity()) != uart.identity:
        state = "it classifies no row until a load succeeds" if identity & UNLOADED_FLAG else "it has another model"
        raise ToolError(f"the board on {link.port.name} did not accept the image, and {state}; try again")
