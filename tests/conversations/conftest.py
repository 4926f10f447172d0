from tests.agreement.conftest import rig

__all__ = ["rig"]
