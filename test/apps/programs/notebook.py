"""A Jupyter kernel runs one cell, and is then left open."""
import time

from jupyter_client.manager import KernelManager
from timed import SECONDS

manager = KernelManager(transport="ipc")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(60)
client.execute_interactive("print('result:', 6 * 7)")
time.sleep(SECONDS)
manager.shutdown_kernel(now=True)
