// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

/// Logs what a call sees.
contract Witness {
    event Balances(uint256 sender, uint256 other);
    event Block(
        uint256 number,
        uint256 timestamp,
        bytes32 parent,
        bytes32 prevrandao,
        address coinbase,
        uint256 gaslimit,
        uint256 basefee,
        uint256 blobbasefee
    );
    event Paid();

    receive() external payable {
        emit Paid();
    }

    function logBalances(address other) external {
        emit Balances(msg.sender.balance, other.balance);
    }

    function logBlock() external {
        emit Block(
            block.number,
            block.timestamp,
            blockhash(block.number - 1),
            bytes32(block.prevrandao),
            block.coinbase,
            block.gaslimit,
            block.basefee,
            block.blobbasefee
        );
    }

    function pay(address to) external payable {
        (bool paid,) = to.call{value: msg.value}("");
        require(paid);
    }
}
