"""The colour of each status and kind of decision. The word is always shown too."""

_WORDS = {
    "good": """
        improving converged won applied active passed removes falling stopped experiment_won strategy_applied
        strategy_confirmed flaky_cleared task_released lesson_promoted regression_recovered improvement_detected kept
        serving
    """,
    "bad": """
        declining regressing failed broken critical brings rising rolled_back rollback cycle rejected
        strategy_rolled_back pattern_spiked pattern_returned win_withdrawn lesson_rolled_back regression
        regression_detected
    """,
    "warn": """
        held hold stalling flaky high failing quarantined new pattern experiment_held pattern_detected
        flaky_detected task_quarantined unjoined suspect
    """,
    "info": """
        running testing open proposal proposed canary lesson experiment_started experiment_resumed strategy_proposed
        lesson_proposed lesson_canary_started recommendation_changed
    """,
}
_TONES = {word: tone for tone, words in _WORDS.items() for word in words.split()}


def tone_of(word: str) -> str:
    return _TONES.get(word, "muted")
