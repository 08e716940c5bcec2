// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

contract Counter {
    uint256 public number;

    event Added(address indexed by, uint256 amount);

    error TooMuch(uint256 limit);

    constructor(uint256 first) {
        number = first;
    }

    function add(uint256 amount) external {
        require(amount > 0, "nothing to add");
        require(amount <= 100, TooMuch(100));
        number += amount;
        emit Added(msg.sender, amount);
    }
}
