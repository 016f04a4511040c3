"""The token ids that every vocabulary reserves. No input text is encoded as one of them by its spelling."""

PAD_ID = 0
UNK_ID = 1
BOS_ID = 2
EOS_ID = 3
INSERTION_PLACEHOLDER_ID = 4  # A position that an edit model has inserted and not yet filled.
REVERSE_DIRECTION_ID = 5  # Precedes the source of a pair that is trained from target to source.

MIN_OUTPUT_ID = 6  # Only ids from here on can occur inside a translation.
NON_OUTPUT_IDS = (PAD_ID, UNK_ID, BOS_ID, INSERTION_PLACEHOLDER_ID, REVERSE_DIRECTION_ID)

CASE_MARKER_IDS = {"lower": 6, "title": 7, "upper": 8}  # The next pretoken differs from its most frequent case.
CASE_BY_MARKER_ID = {marker_id: case for case, marker_id in CASE_MARKER_IDS.items()}
OOV_PLACEHOLDER_IDS = range(9, 13)  # Each stands for an out-of-vocabulary word that passes through to the output.

NUM_SPECIAL_TOKENS = OOV_PLACEHOLDER_IDS.stop
