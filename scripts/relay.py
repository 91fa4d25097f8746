"""A TCP relay on loopback that makes a link long, thin or broken. For tests and benchmarks."""

import contextlib
import queue
import socket
import threading
import time

Packet = tuple[float, bytes]


class Relay:
    def __init__(self, target_port: int, round_trip: float = 0, megabits: float = 0) -> None:
        """The rate holds for each direction, over all connections together; 0 is no limit."""
        self._target_port = target_port
        self._delay = round_trip / 2
        self._seconds_per_byte = 8 / (megabits * 1e6) if megabits else 0
        self._free_at = [0.0, 0.0]
        # The bytes so far towards the target, and back.
        self.carried = [0, 0]
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.url = f"nats://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """Ends every connection, and each new one, as a router that resets them does."""
        self._refusing = True
        self._end_connections()

    def stall(self) -> None:
        """Passes nothing on and says nothing, as a firewall that drops packets does."""
        self._flowing.clear()

    def mend(self) -> None:
        self._refusing = False
        self._flowing.set()

    def close(self) -> None:
        self.cut()
        self._flowing.set()
        self._end(self._listener)

    def _end(self, *ends: socket.socket) -> None:
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
            self._sockets.discard(end)

    def _end_connections(self) -> None:
        self._end(*list(self._sockets))

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._join(self._listener.accept()[0])

    def _join(self, near: socket.socket) -> None:
        try:
            if self._refusing:
                raise ConnectionRefusedError
            far = socket.create_connection(("127.0.0.1", self._target_port))
            # Before any thread starts, since that may close both at once.
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError:
            self._end(near)
            return
        self._sockets |= {near, far}
        for direction, (source, sink) in enumerate([(near, far), (far, near)]):
            packets: queue.SimpleQueue[Packet] = queue.SimpleQueue()
            for work, arguments in (
                (self._read, (source, direction, packets)),
                (self._write, (source, sink, packets)),
            ):
                threading.Thread(target=work, args=arguments, daemon=True).start()

    def _read(self, source: socket.socket, way: int, packets: "queue.SimpleQueue[Packet]") -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(16384):
                with self._lock:
                    self.carried[way] += len(data)
                    start = max(self._free_at[way], time.monotonic())
                    sent = self._free_at[way] = start + len(data) * self._seconds_per_byte
                packets.put((sent + self._delay, data))
                # Not reading is what pushes back on a sender that is faster than the link.
                time.sleep(max(0, sent - time.monotonic()))
        packets.put((time.monotonic() + self._delay, b""))

    def _write(
        self, source: socket.socket, sink: socket.socket, packets: "queue.SimpleQueue[Packet]"
    ) -> None:
        with contextlib.suppress(OSError):
            while True:
                due, data = packets.get()
                time.sleep(max(0, due - time.monotonic()))
                self._flowing.wait()
                if not data:
                    break
                sink.sendall(data)
        self._end(source, sink)
