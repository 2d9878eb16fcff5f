from kdci.datatypes.labels import Labels
from kdci.writers.styles import Style

def escape_labels(labels: Labels, style: Style) -> Labels: ...
