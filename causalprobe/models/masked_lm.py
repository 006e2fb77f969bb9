"""`LanguageModel` under its released name."""

from causalprobe.models.language_model import LanguageModel

MaskedLM = LanguageModel
