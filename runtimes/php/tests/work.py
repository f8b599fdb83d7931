"""Debian's Twig and Composer."""

from workloads import ROOT

WORK = {
    "twig": f"/usr/bin/php {ROOT}/runtimes/php/tests/twig.php",
    "composer": "sh -c 'for i in $(seq 15); do composer --no-plugins help install; done'",
}
COMPARISONS = {}
