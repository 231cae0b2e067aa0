"""Progress on the terminal, and TensorBoard logs."""

import sys
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path

from metalith_training.trainer.state import Progress, Record


class Log:
    def __init__(self, folder: Path, steps: int, resumed_at: int) -> None:
        self.steps = steps
        self.board = None
        if find_spec("tensorboard"):  # a bare GPU host trains without it
            from torch.utils.tensorboard import SummaryWriter

            # Steps that a killed run logged after its last saved state are done again.
            self.board = SummaryWriter(
                str(folder / "tensorboard"), purge_step=resumed_at + 1 if resumed_at else None
            )

    def show(self, progress: Progress) -> None:
        line = f"step {progress.step:,} of {self.steps:,}, best validation error "
        line += f"{progress.best.validation_error:.3e}, last {progress.history[-1].validation_error:.3e}"
        if (loss := progress.history[-1].training_loss) is not None:
            line += f", loss {loss:.3e}"
        if progress.step:
            left = progress.seconds * (self.steps / progress.step - 1)
            line += (
                f"; {timedelta(seconds=round(progress.seconds))} spent, {timedelta(seconds=round(left))} left"
            )
        print(line, file=sys.stderr, flush=True)

    def write(self, record: Record) -> None:
        if self.board:
            self.board.add_scalar("validation_error", record.validation_error, record.step)
            if record.training_loss is not None:
                self.board.add_scalar("training_loss", record.training_loss, record.step)
            self.board.flush()

    def close(self) -> None:
        if self.board:
            self.board.close()
