"""Split up to sixteen small nodes of dense data at once, one node a lane.

A node of a few rows costs far more to set up and judge than to sum. Twigs share those costs, and
get the splits that they would get one by one, but for exact ties. Random choices, gains and the
sides of rows come from the same routines for both.
"""
