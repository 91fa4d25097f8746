"""Just enough of the NATS protocol to stand in for another program. It knows nothing of rollq."""

import json
import socket
import uuid

from programs import PATIENCE


class NatsClient:
    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self._lines = self._socket.makefile("rb")
        self._lines.readline()
        self._subscriptions = 0
        options = {"verbose": False, "headers": True, "no_responders": True}
        self._socket.sendall(f"CONNECT {json.dumps(options)}\r\n".encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lines.close()
        self._socket.close()

    def publish(self, subject, data=b"", reply=""):
        self._socket.sendall(f"PUB {subject} {reply} {len(data)}\r\n".encode() + data + b"\r\n")

    def subscribe(self, subject):
        self._subscriptions += 1
        self._socket.sendall(f"SUB {subject} {self._subscriptions}\r\n".encode())
        return self._subscriptions

    def receive(self, subscription):
        """The subject and payload of its next message. Other subscriptions' are dropped."""
        while True:
            words = self._lines.readline().split()
            if words[0] == b"PING":
                self._socket.sendall(b"PONG\r\n")
            elif words[0] in {b"MSG", b"HMSG"}:
                headers = int(words[-2]) if words[0] == b"HMSG" else 0
                body = self._lines.read(int(words[-1]) + 2)[headers:-2]
                if int(words[2]) == subscription:
                    return words[1].decode(), body

    def request(self, subject, data=b""):
        inbox = f"_INBOX.{uuid.uuid4().hex}"
        subscription = self.subscribe(inbox)
        self.publish(subject, data, inbox)
        return self.receive(subscription)[1]

    def api(self, what, body=None):
        data = json.dumps(body).encode() if body else b""
        return self.request(f"$JS.API.{what}", data)

    def stream_sizes(self):
        """The number of messages, less the reserve's filler, and of consumers in each stream."""
        asked = {"subjects_filter": "rollq.event.reserve.*"}
        state = json.loads(self.api("STREAM.INFO.rollq_EVENTS", asked)).get("state", {})
        filler = {"rollq_EVENTS": sum(state.get("subjects", {}).values())}
        return {
            stream["config"]["name"]: (
                stream["state"]["messages"] - filler.get(stream["config"]["name"], 0),
                stream["state"]["consumer_count"],
            )
            for stream in json.loads(self.api("STREAM.LIST"))["streams"]
        }
