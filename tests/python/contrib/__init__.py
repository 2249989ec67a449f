"""Cases of single com.microsoft operators and retired ones. test_contrib.py runs them."""
