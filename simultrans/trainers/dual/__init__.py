"""Dual learning (He et al. 2016), and the rivals that it is judged against."""
