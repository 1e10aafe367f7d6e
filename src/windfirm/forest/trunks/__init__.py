"""Split the largest nodes of an extra-trees classifier through masks on columns.

A random cut often peels off only a few rows, so a tree visits most of the table dozens of times.
Sweeping a column under a mask takes a fraction of the time of fetching each row, and moves none.
The splits are those that the rows would get.
"""
