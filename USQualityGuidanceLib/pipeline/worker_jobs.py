"""The jobs that the worker can run: `function(context: JobContext, **arguments) -> result`."""

_PIPELINE = "USQualityGuidanceLib.pipeline"

JOBS = {
    "guidance.overview": f"{_PIPELINE}.worker_guidance:overview",
    "guidance.locate": f"{_PIPELINE}.worker_guidance:locate",
    "guidance.make_set": f"{_PIPELINE}.worker_guidance:make_set",
    "guidance.name_target": f"{_PIPELINE}.worker_guidance:name_target",
    "guidance.place_set": f"{_PIPELINE}.worker_guidance:place_set",
    "read": f"{_PIPELINE}.worker_reading:read",
    "score": f"{_PIPELINE}.worker_quality:score",
    "gaze": f"{_PIPELINE}.worker_quality:gaze",
    "recorded gaze": f"{_PIPELINE}.worker_quality:recorded_gaze",
    "example": f"{_PIPELINE}.worker_quality:example",
    "train": f"{_PIPELINE}.worker_quality:train",
    "train marked": f"{_PIPELINE}.worker_quality:train_marked",
    "audit": f"{_PIPELINE}.worker_quality:audit",
    "live.run": f"{_PIPELINE}.live_jobs:run",
    "live.check": f"{_PIPELINE}.live_jobs:check",
    "live.debrief": f"{_PIPELINE}.live_jobs:debrief",
    "review_clip": f"{_PIPELINE}.review_jobs:clip",
    "review_queue": f"{_PIPELINE}.review_jobs:queue",
    "review_queue_open_recording": f"{_PIPELINE}.review_jobs:queue_open_recording",
    "review_find": f"{_PIPELINE}.review_jobs:find",
    "review_merge": f"{_PIPELINE}.review_jobs:merge",
    "review_agreement": f"{_PIPELINE}.review_jobs:agreement",
    "review_export": f"{_PIPELINE}.review_jobs:export",
    "review_retrain": f"{_PIPELINE}.review_jobs:retrain",
}
