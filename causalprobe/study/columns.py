"""The columns of an analysis's tables. docs/study.md says what the main ones mean."""

from dataclasses import replace

from causalprobe.files.results import Columns

_COLUMNS = Columns(
    labels=("dataset", "item", "word", "level"),
    texts="""
        intervention rival rule verdict reason covers held_fixed hypothesis distance outcome part
        question answer sentence why_undecided factor verdict_without quantity metric assumption
        check statement model supports parameter variant statistic stage scale priors
    """.split(),
    flags=("primary", "decides", "identified", "held_out", "outside", "converged"),
    numbers="""
        radius delta items estimate ci_low ci_high se df detectable p_value p_adjusted p_equivalent
        p_equivalent_adjusted p_beyond_adjusted ratio ratio_low ratio_high ratio_without
        control_hidden_ratio effect logit_ratio logit_ratio_low logit_ratio_high logit_p_adjusted
        logit_effect these_probes_low these_probes_high a7_overturn bound_low bound_high
        t_ignoring_lemmas p_t_ignoring_lemmas p_wilcoxon_ignoring_lemmas p_mcnemar_ignoring_lemmas
        hedges_g_ignoring_lemmas dist_dp_v dist_dp_s dist_dp_ps dist_ps_v dist_dp_pd dist_pd_v
        relative_dp_v angle_ps angle_pd predicted_sign error errors pmi sentences mean sd prior_sd
        r_hat ess_bulk share floor plain plain_low plain_high new_template_low new_template_high
        observed predicted score far_score difference value other_value logit_estimate shared_items
        Delta_paper Delta_paper_low Delta_paper_high
    """.split(),
)
# The first format recorded no shapes. The other tables' columns depended on the samples.
FIRST_WIDTHS = {"comparisons": 32, "hypotheses": 12, "answers": 5, "words": 8, "assumptions": 13}
FIRST_WIDTHS |= {"statements": 4, "parameters": 17, "predictive": 10}


def columns_of(table: str) -> Columns:
    if table == "models":  # there `held_out` says what was, and elsewhere whether a row was
        return replace(_COLUMNS, texts=(*_COLUMNS.texts, "held_out"))
    return _COLUMNS
