import pytest


@pytest.fixture(params=["torch", "warp"])
def path(request):
    return {"backend": request.param}
