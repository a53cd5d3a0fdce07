"""The jobs that the worker can run: `function(context: JobContext, **arguments) -> result`."""

_JOBS = "USQualityGuidanceLib.pipeline.jobs"

JOBS = {
    "guidance.overview": f"{_JOBS}.guidance:overview",
    "guidance.locate": f"{_JOBS}.guidance:locate",
    "guidance.make_set": f"{_JOBS}.guidance:make_set",
    "guidance.name_target": f"{_JOBS}.guidance:name_target",
    "guidance.place_set": f"{_JOBS}.guidance:place_set",
    "read": f"{_JOBS}.reading:read",
    "score": f"{_JOBS}.quality:score",
    "gaze": f"{_JOBS}.quality:gaze",
    "recorded gaze": f"{_JOBS}.quality:recorded_gaze",
    "example": f"{_JOBS}.quality:example",
    "train": f"{_JOBS}.quality:train",
    "train marked": f"{_JOBS}.quality:train_marked",
    "audit": f"{_JOBS}.quality:audit",
    "live.run": f"{_JOBS}.live:run",
    "live.check": f"{_JOBS}.live:check",
    "live.debrief": f"{_JOBS}.live:debrief",
    "live.compare": f"{_JOBS}.live:compare",
    "review_clip": f"{_JOBS}.review:clip",
    "review_queue": f"{_JOBS}.review:queue",
    "review_queue_open_recording": f"{_JOBS}.review:queue_open_recording",
    "review_find": f"{_JOBS}.review:find",
    "review_merge": f"{_JOBS}.review:merge",
    "review_agreement": f"{_JOBS}.review:agreement",
    "review_export": f"{_JOBS}.review:export",
    "review_retrain": f"{_JOBS}.review:retrain",
}
