import pathlib
import time


class Counting:
    """Counts events in threes, and hangs while a file named "gate" lies beside it."""

    count = 0

    def __call__(self, table):
        while pathlib.Path(__file__).with_name("gate").exists():
            time.sleep(0.02)
        self.count += len(table)
        return [number % 3 for number in range(self.count - len(table), self.count)]

    def snapshot(self):
        return str(self.count).encode()

    def restore(self, snapshot):
        self.count = int(snapshot)
