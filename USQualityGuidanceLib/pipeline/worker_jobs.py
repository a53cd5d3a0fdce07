"""The jobs that the worker can run: `function(context: JobContext, **arguments) -> result`."""

_PIPELINE = "USQualityGuidanceLib.pipeline"

JOBS = {
    "read": f"{_PIPELINE}.worker_reading:read",
}
