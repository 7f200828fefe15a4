"""Evidence about rubrics: `armor eval`, `armor compare` and `armor audit`.

pairs, benchmarks   preference files and their rules      rubric_files    rubrics to grade or audit
preference          the eval job                          audit, probes   the audit job, and what it tries
accuracy, results   its arithmetic and its files          robustness      its arithmetic
intervals           uncertainty, clustered by query       rollouts        hacks from training, fed into repair
sharing             one paid call for all who ask it      naming          keys, names and samples
"""
