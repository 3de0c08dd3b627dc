from voxcli.backends.reference import NumpyBackend


class CpuBackend(NumpyBackend):
    name = "cpu"
