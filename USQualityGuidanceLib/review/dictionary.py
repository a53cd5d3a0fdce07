"""The data dictionary of an export: every table's columns, in order, with their type and meaning."""

_CLIP = ("text", "The clip's row in the clips table.")
_RATER = ("text", "A pseudonym.")
_ROLE = ("rater | adjudicator", "An adjudication stands beside the ratings and never changes them.")
_VERDICTS = "accept | reject | unsure | wrong_plane"
_PLANE = ("text", "The plane that the clip is judged as. A plane that the user named gets a pseudonym.")
_ESTIMATE = {
    "of": ("text", "A rater's pseudonym, or model."),
    "against": ("text", "A rater's pseudonym, or final_verdict."),
    "value": ("number", "A flag is a positive, and a rejected clip is a true case. Disputed clips are left out."),
    "low": ("number", "Of the 95% interval, which covers least and most."),
    "high": ("number", "Of the 95% interval."),
    "clips": ("integer", "How many clips it rests on."),
    "resampled": ("subjects | clips", "What the interval treats as independent."),
    "least": ("number", "The value if every disputed clip were settled against the model. Empty if none is disputed."),
    "most": ("number", "The value if every disputed clip were settled for the model."),
}
_MEASURE = (
    "kappa | sensitivity | specificity | right_plane | wrong_plane_flagged",
    "Cohen's kappa, with chance reckoned within each plane. The others are weighted shares.",
)

TABLES: dict[str, dict[str, tuple[str, str]]] = {
    "clips": {
        "clip": ("text", "A pseudonym for frames judged as a plane. Every queued or rated clip has one row."),
        "recording": ("text", "A pseudonym for the file."),
        "subject": ("text", "A pseudonym. Where the subjects were not known, each recording is its own."),
        "first_frame": ("integer", "Counted from 0."),
        "last_frame": ("integer", "Inclusive."),
        "start_s": ("number", "Seconds since the recording's first frame."),
        "end_s": ("number", "Seconds since the recording's first frame."),
        "simulated": ("true | false", "Whether the recording came from the simulator."),
        "queued": ("true | false", "False for a clip of an earlier or another queue, which has no score or weight."),
        "model": ("text", "A shipped model's name, or user_model."),
        "flagged": ("true | false", "Unlike the good clips that the model learned from. Never a diagnosis."),
        "anomaly": ("number", "Of the clip's worst window. Higher is worse."),
        "quality": ("number", "Of the same window: 0-100, the percentile among held-out good clips."),
        "length": ("number", "In 2 s windows; 1 for a still."),
        "sampling_weight": ("number", "One over the chance that the clip had of being queued."),
        "analysis_weight": (
            "number",
            "Length x sampling_weight, scaled up for the queued clips of its kind that are unrated. "
            "Weigh flagged against final_verdict by it to get sensitivity and specificity. "
            "Empty for a clip rated in an earlier queue, until the raters reach its place in this one.",
        ),
        "raters": ("integer", "How many raters gave a verdict."),
        "adjudicated": ("true | false", "Whether an adjudicator gave a verdict."),
        "final_verdict": (
            "accept | reject | wrong_plane",
            "The adjudicator's, or else the raters' if all agree. Empty otherwise.",
        ),
        "plane": _PLANE,
        "failed": ("text", "The criteria that the model found missed, separated by spaces."),
    },
    "ratings": {
        "clip": _CLIP,
        "rater": _RATER,
        "role": _ROLE,
        "verdict": (_VERDICTS, "The latest one that was not undone."),
        "blind": ("true | false", "Whether the rating was given with the model's score hidden."),
        "has_comment": ("true | false", "Whether the rater wrote a comment."),
        "comment": ("text", "Empty unless free text was asked for, since it may name someone."),
    },
    "criteria": {
        "clip": _CLIP,
        "rater": _RATER,
        "role": _ROLE,
        "criterion": ("text", "Its wording. Wording typed by a user is a pseudonym unless free text was asked for."),
        "answer": ("met | not_met | not_applicable", "An unanswered criterion has no row."),
    },
    "markups": {
        "clip": _CLIP,
        "rater": _RATER,
        "role": _ROLE,
        "frame": ("integer", "The recording's frame that was marked."),
        "point": ("integer", "The point's number on that frame, from 1."),
        "column": ("number", "In pixels from the centre of the top left pixel."),
        "row": ("number", "In pixels; row 0 is nearest the probe."),
    },
    "agreement": {"measure": _MEASURE, **_ESTIMATE},
    "plane_agreement": {
        "plane": _PLANE,
        "criterion": ("text", "As in the criteria table. Empty for the figures of the verdicts."),
        "measure": _MEASURE,
        **_ESTIMATE,
    },
}
