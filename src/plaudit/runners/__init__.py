"""Where steps execute. A runner never names an algorithm."""
