"""From a waiting file to its verdict, its rows and its folder."""
