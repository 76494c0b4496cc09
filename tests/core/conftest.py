import pytest

from jaxnet import core, workspace


@pytest.fixture(autouse=True)
def own_workspace():
    with workspace.WorkspaceGuard(workspace.Workspace()):
        yield


@pytest.fixture
def run():
    """Runs one operator on named blobs, and fetches its outputs."""

    def run(op_type, inputs, outputs, **arguments):
        op = core.CreateOperator(op_type, inputs, outputs, **arguments)
        workspace.RunOperatorOnce(op)
        results = workspace.FetchBlobs(op.output)
        return results[0] if len(results) == 1 else results

    return run
