"""``audioref rehearse --write-targets``: a target for the parts that the run used.

``writing`` chooses the parts, ``fitting`` runs each kind's fit in a process of its own, and ``source`` makes the text.
"""
