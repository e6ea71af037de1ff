apiVersion: v2
name: cache
description: A small cache for the shop.
version: 1.0.0
