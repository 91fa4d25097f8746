"""What rollq asks of a user's module outside training: what it is, and its exports."""

import io
import warnings

import torch
from rollq_host.faults import FatalError
from torch import Tensor, nn

from .devices import open_device, seed_torch
from .network import Network
from .shared_memory import Arrays, Message, Values, byte_tensor

_SAFETENSORS_TYPES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
    torch.complex64: "C64",
}


class _LastLayer(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.module, self._network = network.module, network

    def forward(self, rows: Tensor, state: Tensor | None = None) -> tuple[Tensor, ...]:
        out = self._network(rows, state)
        last_layer = self._network.last_layer(out)
        return (last_layer,) if state is None else (last_layer, out["state"])


class Inspection:
    def __init__(self, values: Values) -> None:
        self._device = open_device(values)
        self._network = Network(values["model"], self._device)

    def describe(self, _values: Values, _arrays: Arrays) -> Message:
        network = self._network
        weights = {name: weight.clone() for name, weight in network.first_weights().items()}
        if not any(t.requires_grad for t in network.tensors().values() if t is not network.log_std):
            raise FatalError(f"{network.name} has nothing to learn")
        network.made_up_pass(1)
        outs = []
        for _ in range(2):
            seed_torch(self._device, 0)
            outs.append(network.made_up_pass(3))
        if not torch.equal(*(out["outputs"].nan_to_num() for out in outs)):
            raise FatalError(
                f"{network.name}: in evaluation mode, forward gives different outputs for the same "
                "observations. Draw random numbers only from torch, change buffers only if "
                "self.training, and pass a recurrent state through forward"
            )
        self._require_separate_rows(outs[0]["outputs"])
        return {
            "has_value": outs[0].get("value") is not None,
            "state_size": network.state_size,
        }, weights

    def _require_separate_rows(self, outputs: Tensor) -> None:
        """`outputs` are those of the made-up rows. The middle one now gets other neighbours."""
        network = self._network
        rows = network.observations.made_up(3)
        rows[::2] = 1 - rows[::2]
        seed_torch(self._device, 0)
        state = torch.zeros(3, network.state_size, device=self._device)
        again = network(rows.to(self._device), state)["outputs"]
        if not torch.allclose(again[1], outputs[1], 1e-4, 1e-6, equal_nan=True):
            raise FatalError(
                f"{network.name}: in evaluation mode, one observation's outputs depend on the "
                "others in its batch. Rows are separate observations and not steps in time: give "
                "an LSTM, GRU or attention layer a dimension of its own for those"
            )

    def state_dict(self, _values: Values, weights: Arrays) -> Message:
        network = self._network
        network.load(weights)
        forms, arrays = {}, {}
        for name, tensor in network.module.state_dict(keep_vars=True).items():
            if tensor is network.log_std and not network.has_own_log_std:
                continue
            if not isinstance(tensor, Tensor) or tensor.dtype not in _SAFETENSORS_TYPES:
                raise FatalError(f"{network.name}: safetensors cannot hold {name}")
            forms[name] = [_SAFETENSORS_TYPES[tensor.dtype], list(tensor.shape)]
            arrays[name] = tensor.detach().contiguous().view(-1).view(torch.uint8)
        return forms, arrays

    def onnx(self, values: Values, weights: Arrays) -> Message:
        """The nodes and constants of a GraphProto that joins the values of those names."""
        import onnx

        network = self._network
        network.load(weights)
        inputs, outputs = values["inputs"], values["outputs"]
        example = (network.observations.made_up(2).float(), torch.zeros(2, network.state_size))
        file = io.BytesIO()
        # Without gradients, attention would run as one operator that ONNX lacks.
        torch.backends.mha.set_fastpath_enabled(False)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                _LastLayer(network).eval(),
                example[: len(inputs)],
                file,  # type: ignore[arg-type]
                input_names=inputs,
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in inputs + outputs},
                opset_version=values["opset"],
                # The newer exporter cannot write so old a set of operators.
                dynamo=False,
            )
        graph = onnx.load_from_string(file.getvalue()).graph
        part = onnx.GraphProto(node=graph.node, initializer=graph.initializer)
        return {}, {"graph": byte_tensor(part.SerializeToString())}
