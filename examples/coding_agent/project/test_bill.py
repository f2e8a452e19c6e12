import unittest

from bill import split


class SplitTest(unittest.TestCase):
    def test_an_even_bill_is_split_evenly(self):
        assert split(90, 3) == [30, 30, 30]

    def test_no_cent_is_lost(self):
        assert split(100, 3) == [34, 33, 33]
