from typing import Annotated

from onad_cli.config.values import Names, doc
from onad_cli.core.tokens import Tokenizing
from onad_cli.stages.stage import TrainingSet
from onad_cli.transformers.tfidf import Tfidf, TfidfOptions
from onad_cli.transformers.tokenize import Gram


class TextVectorizer(Tfidf):
    """Replace text by TF-IDF over a fixed vocabulary: the given one, or the commonest in training.

    Training is `fit`, or else the warm-up. Other terms are left out, so unlike `tfidf` it cannot
    show a new word.
    """

    class Options(TfidfOptions, frozen=True, kw_only=True):
        vocabulary: Annotated[Names, doc("The terms, in lower case.")] = Names()
        ngram_range: Annotated[tuple[Gram, Gram], doc("The shortest and longest runs.")] = (1, 1)

        def __post_init__(self) -> None:
            if self.ngram_range[0] > self.ngram_range[1] or self.reset_every:
                raise ValueError(
                    "ngram_range must be [short, long], and reset_every is not possible"
                )

    def prepare(self) -> None:
        self._terms = list(dict.fromkeys(term.lower() for term in self.options.vocabulary))
        self.tokenizing = Tokenizing(*self.options.ngram_range)
        capacity = len(self._terms) or self.options.max_features
        self.declare_vocabulary(capacity, False, has_other=False, smooth=self.options.smooth)
        if self._terms:
            self.varying_names = self.names_grow = False
            self.produce(self.derived(f"={term}" for term in self._terms))

    def choose_words(self, training: TrainingSet) -> None:
        if not self._terms:
            super().choose_words(training)
        for column in range(len(self.taken) if self._terms else 0):
            self.assign(training.slots, column, self._terms)
