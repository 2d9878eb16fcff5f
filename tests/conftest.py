import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=120,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Under a test's file size limit, Python would write a truncated .pyc that later runs would load.
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
