"""The HTTP server that hosts the pages and the API in one process.

`serve` starts it, with the settings in `site`. Every request passes `guard`. `api` has the routes under /api, and
`sign_in` trades a token for a cookie. `warming` analyses uploads in the background.
"""
